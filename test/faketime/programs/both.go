// Prints the time as Go reads it, and as the C library that it links does.
package main

// #include <time.h>
import "C"
import (
	"fmt"
	"time"
)

func main() {
	fmt.Println(time.Now().Unix(), C.time(nil))
}
