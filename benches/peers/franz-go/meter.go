package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// acked counts successful deliveries.
var acked atomic.Int64

func delivered(_ *kgo.Record, err error) {
	check(err)
	acked.Add(1)
}

type tally struct {
	records  int
	checksum uint64
}

func (t *tally) count(r *kgo.Record) {
	tail := func(b []byte) uint64 { return binary.LittleEndian.Uint64(b[len(b)-8:]) }
	t.checksum += (tail(r.Key) ^ tail(r.Value)) + uint64(len(r.Value))
	t.records++
}

// A meter collects the result line.
type meter struct {
	tally
	commits   int
	latencies []time.Duration
	cpu       float64
	wall      time.Time
}

func (m *meter) absorb(sender tally) {
	m.records += sender.records
	m.checksum += sender.checksum
}

func (m *meter) committed(since time.Time) {
	m.commits++
	m.latencies = append(m.latencies, time.Since(since))
}

// timed adds a latency sample to a promise. It needs no lock, because a client calls its promises serially.
func (m *meter) timed(since time.Time, then promise) promise {
	return func(r *kgo.Record, err error) {
		m.latencies = append(m.latencies, time.Since(since))
		then(r, err)
	}
}

func (m *meter) percentileMs(percent int) float64 {
	if len(m.latencies) == 0 {
		return 0
	}
	return m.latencies[len(m.latencies)*percent/100].Seconds() * 1e3
}

func (m *meter) report() {
	cpu, wall := cpuSeconds()-m.cpu, time.Since(m.wall).Seconds()
	if acked.Load() != int64(m.records) {
		panic("unacknowledged records")
	}
	slices.Sort(m.latencies)
	_, peak, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	fmt.Printf(`{"records":%d,"checksum":%d,"commits":%d,"cpu_s":%f,"wall_s":%f,"rss_kb":%s,"p50_ms":%f,"p99_ms":%f}`+"\n",
		m.records, m.checksum, m.commits, cpu, wall, strings.Fields(peak)[0], m.percentileMs(50), m.percentileMs(99))
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
