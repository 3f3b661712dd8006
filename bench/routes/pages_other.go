//go:build !linux

package routes

func preferHugePages(int) {}
