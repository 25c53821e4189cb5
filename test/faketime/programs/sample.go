// With an argument, prints the time for each line of input, while other threads read the clock without a pause.
package main

import (
	"bufio"
	"fmt"
	"os"
	"time"
)

func main() {
	if len(os.Args) > 1 {
		go func() {
			for {
				time.Now()
			}
		}()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			fmt.Println(time.Now().Unix())
		}
		return
	}
	start := time.Now()
	time.Sleep(500 * time.Millisecond)
	<-time.After(time.Until(time.Now().Add(500 * time.Millisecond)))
	fmt.Println(time.Now().Unix(), time.Since(start).Milliseconds())
}
