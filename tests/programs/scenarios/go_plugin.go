// A Go library for a C program. It is preempted by SIGURG and recovers from SIGSEGV.
package main

import "C"

import (
	"runtime"
	"sync"
)

func crashAfterWork(group *sync.WaitGroup) {
	defer group.Done()
	defer func() { _ = recover() }()

	var nilPointer *int
	sum := 0
	for i := 0; i < 100000000; i++ {
		sum += i
	}
	*nilPointer = sum
}

//export enter_plugin
func enter_plugin() {
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go crashAfterWork(&group)
		runtime.GC()
	}
	group.Wait()
}

func main() {}
