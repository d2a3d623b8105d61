// Go's runtime preempts these loops with SIGURG to collect garbage.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"runtime"
)

func main() {
	C.abs(1)
	runtime.GOMAXPROCS(2)
	for worker := 0; worker < 2; worker++ {
		go func() {
			for {
			}
		}()
	}
	for cycle := 0; cycle < 3; cycle++ {
		runtime.GC()
	}
	fmt.Println("done")
}
