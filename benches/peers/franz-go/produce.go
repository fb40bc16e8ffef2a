package main

import (
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// connect returns a producer whose first record is acknowledged.
func connect(m *meter, more ...kgo.Opt) *kgo.Client {
	client, first := must(kgo.NewClient(options(args["topic"], more...)...)), newSource(0)
	r, done := first.next()
	client.Produce(ctx, r, done)
	check(client.Flush(ctx))
	m.absorb(first.tally)
	m.wall = time.Now()
	return client
}

func produce(m *meter) {
	client, rest, senders := connect(m), number("records")-1, number("senders")
	var running sync.WaitGroup
	var sources []*source
	for sender := range senders {
		start, end := rest*sender/senders, rest*(sender+1)/senders
		records := newSource(1 + start)
		sources = append(sources, records)
		running.Go(func() {
			for i := range end - start {
				r, done := records.next()
				if i%stride == stride-1 {
					done = m.timed(time.Now(), done)
				}
				client.Produce(ctx, r, done)
			}
		})
	}
	running.Wait()
	check(client.Flush(ctx))
	for _, records := range sources {
		m.absorb(records.tally)
	}
}

// franz-go has no futures. Each record has its promise, and the client itself holds the sender to the window.
func produceAwait(m *meter) {
	client, records := connect(m, kgo.MaxBufferedRecords(number("window"))), newSource(1)
	for range number("records") - 1 {
		r, done := records.next()
		client.Produce(ctx, r, done)
	}
	check(client.Flush(ctx))
	m.absorb(records.tally)
}

func produceSerial(m *meter) {
	client, records := connect(m), newSource(1)
	for range number("records") - 1 {
		sent := time.Now()
		r, done := records.next()
		done(client.ProduceSync(ctx, r).First())
		m.latencies = append(m.latencies, time.Since(sent))
	}
	m.absorb(records.tally)
}

func producePaced(m *meter) {
	client, records := connect(m), newSource(1)
	due, interval := time.Now(), time.Second/time.Duration(number("rate"))
	for range number("records") - 1 {
		due = due.Add(interval)
		sleepUntil(due)
		r, done := records.next()
		client.Produce(ctx, r, m.timed(due, done))
	}
	check(client.Flush(ctx))
	m.absorb(records.tally)
}

// time.Sleep may be a millisecond late, which would count as latency.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		pause := syscall.NsecToTimespec(left.Nanoseconds())
		if err := syscall.Nanosleep(&pause, nil); err != syscall.EINTR {
			check(err)
		}
	}
}
