//go:build !linux

package process

import "syscall"

// Only Linux can signal a child when its parent dies.
func tieToParent(*syscall.SysProcAttr, syscall.Signal) {}

// Without /proc, a server's children are left to notice that it has gone.
func killChildren(int) {}
