package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

func dumpCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:     "dump FILE...",
		Short:   "Print the batches of segment files, and fail if any is damaged",
		Example: "  rillog dump --print-data-log data/orders-0/00000000000000000000.log",
		RunE: func(cmd *cobra.Command, args []string) error {
			if files = append(files, args...); len(files) == 0 {
				return usagef("give a segment file")
			}
			d := &dumper{out: bufio.NewWriter(stdout(cmd)), json: has(cmd, "json"), data: has(cmd, "print-data-log")}
			d.records = d.data || has(cmd, "deep-iteration")
			for _, path := range files {
				if err := d.dump(cmd.Context(), path); err != nil {
					return errors.Join(append(d.damage, err, d.out.Flush())...)
				}
			}
			return errors.Join(append(d.damage, d.out.Flush())...)
		},
	}
	addJSONFlag(cmd)
	cmd.Flags().StringSliceVar(&files, "files", nil, "the segment `FILE`s, with commas, in place of arguments")
	cmd.Flags().Bool("deep-iteration", false, "print a line for each record")
	cmd.Flags().Bool("print-data-log", false, "print each record with its key, value and headers")
	return cmd
}

// maxDamageReports bounds the errors kept for standard error. Every batch's line has its own status.
const maxDamageReports = 100

type dumper struct {
	out                 *bufio.Writer
	json, records, data bool
	coder               batch.Coder
	damage              []error
}

type batchView struct {
	File          string       `json:"file"`
	Position      int64        `json:"position"`
	Size          int          `json:"size"`
	BaseOffset    int64        `json:"base_offset"`
	LastOffset    int64        `json:"last_offset"`
	Count         int32        `json:"count"`
	LeaderEpoch   int32        `json:"leader_epoch"`
	ProducerID    int64        `json:"producer_id"`
	ProducerEpoch int16        `json:"producer_epoch"`
	BaseSequence  int32        `json:"base_sequence"`
	Transactional bool         `json:"transactional"`
	Control       bool         `json:"control"`
	MaxTimestamp  int64        `json:"max_timestamp"`
	Compression   string       `json:"compression"`
	CRC           uint32       `json:"crc"`
	Valid         bool         `json:"valid"`
	Records       []recordView `json:"records,omitempty"`
}

type recordView struct {
	Offset    int64 `json:"offset"`
	Timestamp int64 `json:"timestamp"`
	KeySize   int   `json:"key_size"`
	ValueSize int   `json:"value_size"`
	*payloadView
}

// dump notes damage and goes on where it can. It returns only other failures.
func (d *dumper) dump(ctx context.Context, path string) error {
	if ext := filepath.Ext(path); ext == ".index" || ext == ".timeindex" {
		return fmt.Errorf("%s is an index: give the .log file beside it", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	if !d.json {
		if _, err := fmt.Fprintf(d.out, "Dumping %s\n", path); err != nil {
			return err
		}
	}
	in := bufio.NewReader(file)
	var b batch.Batch
	// The checksum does not cover a batch's offset, so that is checked against what came before.
	next := baseOffsetOf(path)
	for position := int64(0); ctx.Err() == nil; position += int64(len(b)) {
		switch b, err = readBatch(in, b); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, rillog.ErrCorrupt):
			d.report(path, position, fmt.Errorf("%w; the rest of the file cannot be read", err))
			return nil
		case err != nil:
			return err
		}
		view, err := d.inspect(b)
		expected := next
		if next = b.NextOffset(); err != nil {
			next = -1
		} else if expected >= 0 && b.BaseOffset() != expected {
			err = fmt.Errorf("%w: batch starts at offset %d, not %d", rillog.ErrCorrupt, b.BaseOffset(), expected)
			next = -1
		}
		if view.File, view.Position, view.Valid = path, position, err == nil; err != nil {
			d.report(path, position, err)
		}
		if err := d.print(view); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (d *dumper) report(path string, position int64, err error) {
	if len(d.damage) < maxDamageReports {
		d.damage = append(d.damage, fmt.Errorf("%s, byte %d: %w", path, position, err))
	}
}

// baseOffsetOf is -1 for a file that is not named as a segment is.
func baseOffsetOf(path string) int64 {
	digits := strings.TrimSuffix(filepath.Base(path), ".log")
	if offset, err := strconv.ParseInt(digits, 10, 64); err == nil && len(digits) == 20 {
		return offset
	}
	return -1
}

// readBatch reuses buf. Its error is io.EOF only between batches.
func readBatch(in *bufio.Reader, buf []byte) (batch.Batch, error) {
	header, err := in.Peek(batch.HeaderSize)
	if err != nil && (len(header) == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	size, err := batch.Peek(header)
	if err == nil {
		buf = slices.Grow(buf[:0], size)[:size]
		_, err = io.ReadFull(in, buf)
	}
	if errors.Is(err, batch.ErrShort) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: the file ends inside a batch", rillog.ErrCorrupt)
	}
	return buf, err
}

// inspect decodes every record, also when none is printed. The error is damage.
func (d *dumper) inspect(b batch.Batch) (batchView, error) {
	p := b.Producer()
	view := batchView{
		Size: len(b), BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Count: b.Count(), LeaderEpoch: b.LeaderEpoch(),
		ProducerID: p.ID, ProducerEpoch: p.Epoch, BaseSequence: p.Sequence, Transactional: b.Transactional(), Control: b.Control(),
		MaxTimestamp: b.MaxTimestamp(), Compression: b.Codec().String(), CRC: b.Checksum(),
	}
	if err := b.Verify(); err != nil {
		return view, err
	}
	cursor, err := b.Records(&d.coder, batch.MaxSize)
	if err != nil {
		return view, err
	}
	for r := new(batch.Record); cursor.Next(r); {
		if !d.records {
			continue
		}
		record := recordView{Offset: r.Offset, Timestamp: r.Timestamp, KeySize: sizeOf(r.Key), ValueSize: sizeOf(r.Value)}
		if d.data {
			record.payloadView = new(payloadOf(r.Key, r.Value, batch.Headers(r)))
		}
		view.Records = append(view.Records, record)
	}
	return view, cursor.Err()
}

func sizeOf(field []byte) int {
	if field == nil {
		return -1
	}
	return len(field)
}

func (d *dumper) print(v batchView) error {
	if d.json {
		return jsonEncoder(d.out).Encode(v)
	}
	text := fmt.Appendf(nil, "baseOffset: %d lastOffset: %d count: %d position: %d size: %d maxTimestamp: %d compression: %s ",
		v.BaseOffset, v.LastOffset, v.Count, v.Position, v.Size, v.MaxTimestamp, v.Compression)
	text = fmt.Appendf(text, "leaderEpoch: %d producerId: %d producerEpoch: %d baseSequence: %d transactional: %t control: %t crc: %d valid: %t\n",
		v.LeaderEpoch, v.ProducerID, v.ProducerEpoch, v.BaseSequence, v.Transactional, v.Control, v.CRC, v.Valid)
	for _, r := range v.Records {
		text = fmt.Appendf(text, "| offset: %d timestamp: %d keySize: %d valueSize: %d", r.Offset, r.Timestamp, r.KeySize, r.ValueSize)
		if r.payloadView != nil {
			for _, h := range r.Headers {
				text = fmt.Appendf(text, " header: %q=%s", h.Key, h.Value.quoted())
			}
			text = fmt.Appendf(text, " key: %s value: %s", r.Key.quoted(), r.Value.quoted())
		}
		text = append(text, '\n')
	}
	_, err := d.out.Write(text)
	return err
}

func (b blob) quoted() string {
	if b == nil {
		return "null"
	}
	return strconv.Quote(string(b))
}
