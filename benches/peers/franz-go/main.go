// franz-go, with pooled records and GOGC=400. api=stock turns the pools off and leaves GOGC alone, and
// api=streaming compresses across batches.
package main

import (
	"context"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

const (
	keyBytes = 16
	// Records between looks at the clock, and between latency samples.
	stride         = 256
	commitInterval = 100 * time.Millisecond
)

var (
	ctx    = context.Background()
	args   = map[string]string{"linger-ms": "5", "senders": "1", "buffer-bytes": strconv.Itoa(64 << 20)}
	corpus []byte
	pooled bool
)

var workloads = map[string]func(*meter){
	"produce":        produce,
	"produce-await":  produceAwait,
	"produce-serial": produceSerial,
	"produce-paced":  producePaced,
	"txn-produce":    txnProduce,
	"commit-rate":    commitRate,
	"consume":        consume,
	"copy":           copyTopic,
}

// number is zero for an absent option.
func number(name string) int {
	if args[name] == "" {
		return 0
	}
	return must(strconv.Atoi(args[name]))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	if len(os.Args) < 2 || workloads[os.Args[1]] == nil {
		panic("usage: WORKLOAD NAME=VALUE...")
	}
	for _, word := range os.Args[2:] {
		name, value, _ := strings.Cut(word, "=")
		args[name] = value
	}
	if pooled = args["api"] != "stock"; pooled {
		debug.SetGCPercent(400)
	}
	if path := args["corpus"]; path != "" {
		corpus = must(os.ReadFile(path))
	}
	m := &meter{cpu: cpuSeconds()}
	workloads[os.Args[1]](m)
	m.report()
}
