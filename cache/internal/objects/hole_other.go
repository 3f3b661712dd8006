//go:build !linux

package objects

import "errors"

const makesHoles = false

func punchHole(string, int64, int64) error { return errors.ErrUnsupported }
