package main

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchPools lets the client reuse the memory of records that were recycled.
type fetchPools struct{ records, bytes sync.Pool }

func (p *fetchPools) GetRecords(n int) []kgo.Record {
	if s, ok := p.records.Get().(*[]kgo.Record); ok && cap(*s) >= n {
		return (*s)[:n]
	}
	return make([]kgo.Record, n, n+n/4)
}

func (p *fetchPools) PutRecords(s []kgo.Record) { p.records.Put(&s) }

func (p *fetchPools) GetDecompressBytes(packed []byte, _ kgo.CompressionCodecType) []byte {
	if s, ok := p.bytes.Get().(*[]byte); ok {
		return *s
	}
	return make([]byte, 0, 4*len(packed))
}

func (p *fetchPools) PutDecompressBytes(s []byte) { p.bytes.Put(&s) }

func each(m *meter, fetches kgo.Fetches, visit func(*kgo.Record)) {
	check(fetches.Err())
	if m.records == 0 {
		m.wall = time.Now()
	}
	fetches.EachRecord(visit)
}

func consuming(more ...kgo.Opt) []kgo.Opt {
	if pooled {
		more = append(more, kgo.WithPools(new(fetchPools)))
	}
	return append(more, kgo.ConsumeTopics(args["topic"]))
}

func consume(m *meter) {
	client, total := must(kgo.NewClient(options("", consuming()...)...)), number("records")
	for m.records < total {
		each(m, client.PollFetches(ctx), func(r *kgo.Record) {
			m.count(r)
			r.Recycle()
		})
	}
	// Nothing was sent, so nothing is outstanding.
	acked.Store(int64(m.records))
}

func copyTopic(m *meter) {
	more := consuming(kgo.TransactionalID(args["id"]), kgo.ConsumerGroup(args["id"]), kgo.DefaultProduceTopicAlways())
	session, total := must(kgo.NewGroupTransactSession(options(args["output"], more...)...)), number("records")
	done := func(r *kgo.Record, err error) {
		delivered(r, err)
		r.Recycle()
	}
	for m.records < total {
		check(session.Begin())
		for began := time.Now(); m.records < total && time.Since(began) < commitInterval; {
			each(m, session.PollFetches(ctx), func(r *kgo.Record) {
				m.count(r)
				session.Produce(ctx, r, done)
			})
		}
		ending := time.Now()
		if !must(session.End(ctx, kgo.TryCommit)) {
			panic("aborted")
		}
		m.committed(ending)
	}
}
