package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

// Gap is a place where commits are, or may be, missing. Without a Size it is the whole file.
type Gap struct {
	Path           string
	Position, Size int64
	Problem        string
}

// Blank returns the contents of a file without commits.
func Blank() []byte { return make([]byte, 2*Reserve) }

// Scan shows visit every commit that is intact, also past damage, and changes nothing.
// The entries stay valid.
func Scan(fsys rillog.FS, dir string, salt uint64, from Position, visit func(entries []byte) error) (gaps []Gap, err error) {
	next := from.Frame
	// rest is what follows the last good frame of the older file.
	var rest Gap
	for i := range uint64(2) {
		sequence := from.Sequence + i
		path, tag := filepath.Join(dir, Names()[sequence%2]), salt^sequence
		data, err := vfs.ReadFile(fsys, path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			gaps = append(gaps, Gap{Path: path, Problem: "the file is missing, with any commits that it held"})
		case err != nil:
			return nil, err
		case len(data) < 2*Reserve:
			gaps = append(gaps, Gap{Path: path, Problem: fmt.Sprintf("the file has been cut to %d bytes, and may have held more commits", len(data))})
		}
		needle, end := be.AppendUint64(nil, tag), 0
		for at := 0; ; {
			skipped := bytes.Index(data[at:], needle)
			if skipped < 0 {
				break
			}
			if at += skipped; !validHeader(data[at:], tag) || frameNumber(data[at:]) < next {
				at++
				continue
			}
			if number := frameNumber(data[at:]); number > next {
				gap := Gap{Path: path, Position: int64(end), Size: int64(at - end)}
				if at == 0 && i == 1 {
					gap = rest
				}
				gap.Problem = fmt.Sprintf("commits %d to %d are unreadable, and later ones are intact", next, number-1)
				gaps, next, end = append(gaps, gap), number, at
			}
			frame, _ := readFrame(bytes.NewReader(data[at:]), int64(len(data)-at), tag, nil) // memory cannot fail
			if frame == nil {
				at++
				continue
			}
			if err := visit(frame[headerSize:]); err != nil {
				return nil, err
			}
			next, at = next+1, at+len(frame)
			end = at
		}
		rest = Gap{Path: path, Position: int64(end), Size: int64(len(data) - end)}
	}
	return gaps, nil
}
