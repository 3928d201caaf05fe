package faults

import (
	"path"
	"slices"
	"strings"
	"testing/synctest"

	"github.com/rillog/rillog/internal/batch"
)

// flippedBit is damage in one of the victim's files.
type flippedBit struct {
	file string
	bit  int64
	// wrong is the bit's value after the flip.
	wrong byte
}

// readBit reports false if the victim has no such file, or a shorter one.
func (t *simRun) readBit(file string, bit int64) (value byte, ok bool) {
	if !slices.Contains(t.cluster.Files(t.plan.victim), file) {
		return 0, false
	}
	data := t.cluster.ReadFile(t.plan.victim, file)
	if bit/8 >= int64(len(data)) {
		return 0, false
	}
	return data[bit/8] >> (bit % 8) & 1, true
}

// damage flips a bit on the victim's disk.
func (t *simRun) damage(file string, bit int64) {
	right, _ := t.readBit(file, bit) // the caller has just seen it
	f := flippedBit{file, bit, right ^ 1}
	t.flips, t.flipped = append(t.flips, f), true
	t.noteDataLoss(t.plan.victim, t.partitionsAtRisk(f)...)
	t.setLatent(t.plan.victim, t.partitionsAtRisk(t.flips...))
	t.cluster.FlipBit(t.plan.victim, file, bit)
}

// reviewFlips forgets the flips whose file is gone, or has been written anew.
func (t *simRun) reviewFlips() {
	if len(t.flips) == 0 {
		return
	}
	synctest.Wait() // no file may go between being listed and being read
	t.flips = slices.DeleteFunc(t.flips, func(f flippedBit) bool {
		value, ok := t.readBit(f.file, f.bit)
		return !ok || value != f.wrong
	})
	t.setLatent(t.plan.victim, t.partitionsAtRisk(t.flips...))
}

// undoDeletedFlips mends a segment's batches below the log's start, which no reader or scrub meets, and no others.
func undoDeletedFlips(segment []byte, file string, start int64, flips []flippedBit) []byte {
	healthyDisk, deleted := slices.Clone(segment), 0
	for _, f := range flips {
		if f.file == file && f.bit/8 < int64(len(healthyDisk)) && segment[f.bit/8]>>(f.bit%8)&1 == f.wrong {
			healthyDisk[f.bit/8] ^= 1 << (f.bit % 8)
		}
	}
	for b := range batch.All(healthyDisk) {
		if b.NextOffset() > start {
			break
		}
		deleted += len(b)
	}
	return append(healthyDisk[:deleted], segment[deleted:]...)
}

// partitionsAtRisk lists the partitions that the flips may cost records. A file outside their directories, such as the journal, serves them all.
func (t *simRun) partitionsAtRisk(flips ...flippedBit) []topicPartition {
	return slices.DeleteFunc(t.plan.usedPartitions(), func(at topicPartition) bool {
		return !slices.ContainsFunc(flips, func(f flippedBit) bool {
			dir := path.Dir(f.file)
			return dir == "/data/"+at.String() || !strings.HasPrefix(dir, "/data/")
		})
	})
}
