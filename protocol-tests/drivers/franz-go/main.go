// Lets `kafka-conformance client` check franz-go, which is used as its documentation says.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	pollTime = 100 * time.Millisecond
	// How often a commit is sent whose outcome the client did not learn.
	maxAttempts = 4
)

type command struct {
	Command              string       `json:"command"`
	Bootstrap            string       `json:"bootstrap"`
	TransactionalID      *string      `json:"transactional_id"`
	Compression          string       `json:"compression"`
	RequestTimeoutMs     int64        `json:"request_timeout_ms"`
	DeliveryTimeoutMs    int64        `json:"delivery_timeout_ms"`
	TransactionTimeoutMs int64        `json:"transaction_timeout_ms"`
	Topic                string       `json:"topic"`
	Partitions           int32        `json:"partitions"`
	Start                any          `json:"start"`
	Isolation            string       `json:"isolation"`
	PartitionMaxBytes    int32        `json:"partition_max_bytes"`
	Group                string       `json:"group"`
	GroupProtocol        string       `json:"group_protocol"`
	SessionTimeoutMs     int64        `json:"session_timeout_ms"`
	HeartbeatIntervalMs  int64        `json:"heartbeat_interval_ms"`
	Partition            int32        `json:"partition"`
	Offset               int64        `json:"offset"`
	Key                  *string      `json:"key"`
	Value                *string      `json:"value"`
	Headers              [][2]*string `json:"headers"`
	Timestamp            *int64       `json:"timestamp"`
}

type reply map[string]any

type driver struct {
	client *kgo.Client
	// Set for a processor.
	session    *kgo.GroupTransactSession
	topic      string
	deliveries []reply
	pending    sync.WaitGroup
	// The first record of the transaction that failed. The client leaves it to the application to abort then.
	failed error
}

var ctx = context.Background()

func main() {
	var d driver
	commands, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var c command
		err := commands.Decode(&c)
		if err == nil {
			err = replies.Encode(d.obey(&c))
		}
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
	}
}

func (d *driver) obey(c *command) reply {
	var err error
	switch c.Command {
	case "hello":
		return reply{"result": "ok", "client": "franz-go", "version": version()}
	case "producer":
		err = d.openProducer(c)
	case "consumer":
		err = d.openConsumer(c)
	case "processor":
		err = d.openProcessor(c)
	case "send":
		d.send(c)
	case "flush":
		return reply{"result": "ok", "deliveries": d.flush()}
	case "begin":
		err = d.begin()
	case "commit":
		return d.commit()
	case "abort":
		err = d.abort()
	case "poll":
		return d.poll()
	case "seek":
		d.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{d.topic: {c.Partition: {Epoch: -1, Offset: c.Offset}}})
	case "close":
		d.client.Close()
	default:
		return failure("unsupported", errors.New("no such command"))
	}
	if err != nil {
		return failure("error", err)
	}
	return reply{"result": "ok"}
}

func producing(c *command) []kgo.Opt {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Bootstrap),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[c.Compression]),
		kgo.ProduceRequestTimeout(millis(c.RequestTimeoutMs)),
		kgo.RequestTimeoutOverhead(millis(c.RequestTimeoutMs)),
	}
	// The client counts this from a record's own timestamp, so an old one would expire at once. It is set only
	// where a check waits for it.
	if timeout := millis(c.DeliveryTimeoutMs); timeout < 10*time.Second {
		options = append(options, kgo.RecordDeliveryTimeout(timeout))
	}
	if c.TransactionalID != nil {
		options = append(options, kgo.TransactionalID(*c.TransactionalID), kgo.TransactionTimeout(millis(c.TransactionTimeoutMs)))
	}
	return options
}

func (d *driver) openProducer(c *command) (err error) {
	if d.client, err = kgo.NewClient(producing(c)...); err == nil && c.TransactionalID != nil {
		// This fences a predecessor now, which the client would otherwise do at the first transaction.
		_, _, err = d.client.ProducerID(ctx)
	}
	return err
}

func (d *driver) openConsumer(c *command) (err error) {
	start, isolation := kgo.NewOffset().AtEnd(), kgo.ReadCommitted()
	if offset, isNumber := c.Start.(float64); isNumber {
		start = kgo.NewOffset().At(int64(offset))
	}
	if c.Isolation == "read_uncommitted" {
		isolation = kgo.ReadUncommitted()
	}
	partitions := map[int32]kgo.Offset{}
	for partition := range c.Partitions {
		partitions[partition] = start
	}
	d.topic = c.Topic
	d.client, err = kgo.NewClient(
		kgo.SeedBrokers(c.Bootstrap),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.Topic: partitions}),
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMaxPartitionBytes(c.PartitionMaxBytes),
	)
	return err
}

func (d *driver) openProcessor(c *command) (err error) {
	options := append(producing(c),
		kgo.ConsumerGroup(c.Group),
		kgo.ConsumeTopics(c.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(millis(c.SessionTimeoutMs)),
		kgo.HeartbeatInterval(millis(c.HeartbeatIntervalMs)),
	)
	if c.GroupProtocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if d.session, err = kgo.NewGroupTransactSession(options...); err == nil {
		d.client = d.session.Client()
		_, _, err = d.client.ProducerID(ctx)
	}
	return err
}

func (d *driver) send(c *command) {
	record := &kgo.Record{Topic: c.Topic, Partition: c.Partition, Key: bytes(c.Key), Value: bytes(c.Value)}
	for _, pair := range c.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(bytes(pair[0])), Value: bytes(pair[1])})
	}
	if c.Timestamp != nil {
		record.Timestamp = time.UnixMilli(*c.Timestamp)
	}
	delivery := reply{}
	d.deliveries = append(d.deliveries, delivery)
	d.pending.Add(1)
	// The client calls promises one at a time.
	d.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		defer d.pending.Done()
		if err != nil {
			// No error promises that the record is not in the log.
			delivery["result"], delivery["message"] = "unknown", err.Error()
			if d.failed == nil {
				d.failed = err
			}
			return
		}
		delivery["result"] = "written"
		if record.Offset >= 0 {
			delivery["offset"] = record.Offset
		}
	})
}

func (d *driver) flush() []reply {
	// It fails only if its context ends.
	_ = d.client.Flush(ctx)
	d.pending.Wait()
	deliveries := append([]reply{}, d.deliveries...)
	d.deliveries = nil
	return deliveries
}

func (d *driver) begin() error {
	d.flush()
	d.failed = nil
	if d.session != nil {
		return d.session.Begin()
	}
	return d.client.BeginTransaction()
}

func (d *driver) commit() reply {
	d.flush()
	if d.failed != nil {
		return d.abortFor(d.failed)
	}
	if d.session != nil {
		switch committed, err := d.session.End(ctx, kgo.TryCommit); {
		case committed:
			return reply{"result": "committed"}
		case err != nil:
			return failure("unknown", err)
		default:
			return failure("aborted", errors.New("the session chose to abort"))
		}
	}
	err := d.client.EndTransaction(ctx, kgo.TryCommit)
	for attempt := 1; attempt < maxAttempts && errors.Is(err, kerr.UnknownServerError); attempt++ {
		err = d.client.EndTransaction(ctx, kgo.TryCommit)
	}
	switch {
	case err == nil:
		return reply{"result": "committed"}
	case errors.Is(err, kerr.OperationNotAttempted), errors.Is(err, kerr.TransactionAbortable):
		return d.abortFor(err)
	default:
		return failure("unknown", err)
	}
}

func (d *driver) abortFor(cause error) reply {
	if err := d.abort(); err != nil {
		return failure("unknown", err)
	}
	return failure("aborted", cause)
}

func (d *driver) abort() error {
	d.deliveries = nil
	if d.session != nil {
		_, err := d.session.End(ctx, kgo.TryAbort)
		return err
	}
	if err := d.client.AbortBufferedRecords(ctx); err != nil {
		return err
	}
	return d.client.EndTransaction(ctx, kgo.TryAbort)
}

func (d *driver) poll() reply {
	brief, cancel := context.WithTimeout(ctx, pollTime)
	defer cancel()
	poll := d.client.PollFetches
	if d.session != nil {
		poll = d.session.PollFetches
	}
	fetches, answer, records := poll(brief), reply{"result": "ok"}, []reply{}
	fetches.EachError(func(_ string, _ int32, err error) {
		if !errors.Is(err, context.DeadlineExceeded) {
			answer = failure("error", err)
		}
	})
	for record := range fetches.RecordsAll() {
		headers := [][2]any{}
		for _, header := range record.Headers {
			headers = append(headers, [2]any{header.Key, text(header.Value)})
		}
		records = append(records, reply{
			"partition": record.Partition,
			"offset":    record.Offset,
			"key":       text(record.Key),
			"value":     text(record.Value),
			"headers":   headers,
			"timestamp": record.Timestamp.UnixMilli(),
		})
	}
	answer["records"] = records
	return answer
}

func version() string {
	if build, found := debug.ReadBuildInfo(); found {
		for _, module := range build.Deps {
			if module.Path == "github.com/twmb/franz-go" {
				return module.Version
			}
		}
	}
	return "unknown"
}

func failure(result string, err error) reply {
	return reply{"result": result, "message": err.Error()}
}

func millis(count int64) time.Duration {
	return time.Duration(count) * time.Millisecond
}

func bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return append([]byte{}, *text...)
}

func text(bytes []byte) any {
	if bytes == nil {
		return nil
	}
	return string(bytes)
}
