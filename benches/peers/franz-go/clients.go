package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(),
	"lz4":  kgo.Lz4Compression(),
	"zstd": kgo.ZstdCompression(),
}

func milliseconds(name string) time.Duration { return time.Duration(number(name)) * time.Millisecond }

// options gives the shared settings, which those in more override.
func options(output string, more ...kgo.Opt) []kgo.Opt {
	all := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(args["bootstrap"], ",")...),
		kgo.DefaultProduceTopic(output),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(milliseconds("linger-ms")),
		kgo.ProducerBatchMaxBytes(1_000_000),
		kgo.MaxBufferedBytes(number("buffer-bytes")),
		kgo.MaxBufferedRecords(10_000_000),
		kgo.ProducerBatchCompression(codecs[args["codec"]]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// As in the other clients. The default of 5 s would count against it where a broker is idle.
		kgo.FetchMaxWait(500 * time.Millisecond),
	}
	if backoff := milliseconds("backoff-ms"); backoff > 0 {
		all = append(all, kgo.ConcurrentTransactionsBackoff(backoff))
	}
	if level := number("zstd-level"); level > 0 {
		all = append(all, kgo.ProducerBatchCompression(kgo.ZstdCompression().WithLevel(level)))
	}
	if args["api"] == "streaming" {
		all = append(all, kgo.StreamingCompression())
	}
	if directory := args["tls"]; directory != "" {
		all = append(all, kgo.DialTLSConfig(tlsConfig(directory)))
	}
	return append(all, more...)
}

func tlsConfig(directory string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(directory + "/ca.pem")))
	identity := must(tls.LoadX509KeyPair(directory+"/client.pem", directory+"/client.key"))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}}
}
