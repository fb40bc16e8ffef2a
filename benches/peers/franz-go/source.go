package main

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

type promise = func(*kgo.Record, error)

var spareSlabs sync.Pool

// A slab keeps pooled records adjacent in memory. Scattered ones cost more than pooling saves.
type slab struct {
	records    [stride]kgo.Record
	used, done int
	promise    promise
}

func newSlab() *slab {
	if s, ok := spareSlabs.Get().(*slab); ok {
		return s
	}
	s := new(slab)
	s.promise = func(r *kgo.Record, err error) {
		delivered(r, err)
		if s.done++; s.done == stride {
			s.used, s.done = 0, 0
			spareSlabs.Put(s)
		}
	}
	return s
}

// A source gives one goroutine the records of the corpus, in order, and counts them.
type source struct {
	tally
	at, recordBytes int
	filling         *slab
	// Keeps the sources of several senders on separate cache lines.
	_ [128]byte
}

func newSource(skip int) *source {
	recordBytes := keyBytes + number("value-bytes")
	return &source{at: skip * recordBytes % len(corpus), recordBytes: recordBytes}
}

func (s *source) next() (r *kgo.Record, done promise) {
	payload := corpus[s.at : s.at+s.recordBytes]
	if s.at += s.recordBytes; s.at == len(corpus) {
		s.at = 0
	}
	if pooled {
		if s.filling == nil {
			s.filling = newSlab()
		}
		r, done = &s.filling.records[s.filling.used], s.filling.promise
		if s.filling.used++; s.filling.used == stride {
			s.filling = nil
		}
	} else {
		r, done = new(kgo.Record), delivered
	}
	*r = kgo.Record{Key: payload[:keyBytes], Value: payload[keyBytes:]}
	s.count(r)
	return r, done
}
