package keys

import "time"

const (
	collectors   = 4
	collectQueue = 4096
	// The first sweep comes soon, as a restart may have cut a collection short.
	firstSweep = time.Minute
	sweepEvery = 10 * time.Minute
)

// UploadEnded has an upload's chunks removed soon. It never blocks: what does not
// fit in the queue is left to the sweep.
func (s *Service) UploadEnded(id string) {
	select {
	case s.ended <- id:
	default:
	}
}

func (s *Service) collect() {
	for {
		select {
		case id := <-s.ended:
			if err := s.task(s.ctx).Collect(id); err != nil {
				s.cfg.Logger.Debug("chunks are left for the next sweep", "err", err)
			}
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Service) sweep() {
	for wait := firstSweep; ; wait = sweepEvery {
		select {
		case <-time.After(wait):
		case <-s.ctx.Done():
			return
		}
		s.settingAside.Lock()
		s.saveWaiting()
		s.settingAside.Unlock()
		for _, arc := range s.cfg.Led(s.ctx) {
			if err := s.task(s.ctx).Sweep(arc[0], arc[1]); err != nil {
				s.cfg.Logger.Debug("chunks are left for the next sweep", "err", err)
			}
			if err := s.task(s.ctx).SweepLeased(arc[0], arc[1]); err != nil {
				s.cfg.Logger.Debug("leased keys are left for the next sweep", "err", err)
			}
		}
	}
}
