package job

import (
	"errors"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// job is a job object, whose processes Windows ends when this process does.
type job struct{ object windows.Handle }

// Supervise does nothing on Windows, where the system keeps track of a job.
func Supervise() {}

func start(cmd *exec.Cmd) (*job, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	j := &job{object}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		// A child that it started before it is in the job would stay outside.
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
		err = cmd.Start()
	}
	if err == nil {
		err = j.adopt(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
}

func (j *job) adopt(cmd *exec.Cmd) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(cmd.Process.Pid))
	if err == nil {
		defer windows.CloseHandle(process)
		err = windows.AssignProcessToJobObject(j.object, process)
	}
	if err == nil {
		err = resume(process)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return err
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func resume(process windows.Handle) error {
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// terminate has no signal to send. The console gives Ctrl-C to the command itself.
func (j *job) terminate() {}

func (j *job) kill() { _ = windows.TerminateJobObject(j.object, 1) }

func (j *job) close() error { return windows.CloseHandle(j.object) }

func exitCode(exit *exec.ExitError) int { return exit.ExitCode() }
