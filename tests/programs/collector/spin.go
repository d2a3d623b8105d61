// Spends half a second of CPU time in main.spin.
package main

import "syscall"

var total uint64

//go:noinline
func spin() {
	for i := uint64(0); i < 1000000; i++ {
		total += i * i
	}
}

func readCPUNanoseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func main() {
	for readCPUNanoseconds() < 500000000 {
		spin()
	}
}
