package main

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func transactional(m *meter, more ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(options(args["topic"], append(more, kgo.TransactionalID(args["id"]))...)...))
	_, _, err := client.ProducerID(ctx)
	check(err)
	m.wall = time.Now()
	return client
}

func commit(client *kgo.Client) {
	check(client.Flush(ctx))
	check(client.EndTransaction(ctx, kgo.TryCommit))
}

func txnProduce(m *meter) {
	client, records, total := transactional(m), newSource(0), number("records")
	for records.records < total {
		check(client.BeginTransaction())
		for began := time.Now(); records.records < total && time.Since(began) < commitInterval; {
			for range min(stride, total-records.records) {
				r, done := records.next()
				client.Produce(ctx, r, done)
			}
		}
		ending := time.Now()
		commit(client)
		m.committed(ending)
	}
	m.absorb(records.tally)
}

func commitRate(m *meter) {
	client, records := transactional(m, kgo.RecordPartitioner(kgo.ManualPartitioner())), newSource(0)
	for m.commits == 0 || time.Since(m.wall) < time.Duration(number("seconds"))*time.Second {
		began := time.Now()
		check(client.BeginTransaction())
		for i := range int32(10) {
			r, done := records.next()
			r.Partition = i % 3
			client.Produce(ctx, r, done)
		}
		commit(client)
		m.committed(began)
	}
	m.absorb(records.tally)
}
