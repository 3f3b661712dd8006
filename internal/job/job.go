// Package job runs a user's command so that it can be stopped together with its
// children.
package job

import (
	"context"
	"errors"
	"os/exec"
	"time"
)

// Run runs cmd and returns its exit code, as a shell would report it. When ask
// ends, the job is asked to stop. When must ends, it is asked too, and killed
// after grace. All that the command started is killed before Run returns, and
// an error says if that failed. The caller must have no other child process.
func Run(ask, must context.Context, cmd *exec.Cmd, grace time.Duration) (code int, err error) {
	// A child that is left may hold the command's output open.
	cmd.WaitDelay = grace
	j, err := start(cmd)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, j.close()) }()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	var overdue <-chan time.Time
	for asked, forced := ask.Done(), must.Done(); ; {
		select {
		case <-asked:
			asked = nil
			j.terminate()
		case <-forced:
			forced, overdue = nil, time.After(grace)
			j.terminate()
		case <-overdue:
			j.kill()
		case err := <-ended:
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				return exitCode(exit), nil
			}
			if errors.Is(err, exec.ErrWaitDelay) {
				err = nil
			}
			return 0, err
		}
	}
}
