package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
)

// outputs names the files that rows go to. Each may be empty.
type outputs struct{ results, chart, page string }

func (o *outputs) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.results, "results", "", "merge the rows into this `file`, and draw -chart and -page from all that it holds")
	flags.StringVar(&o.chart, "chart", "", "write an SVG chart of the ratios to this `file`")
	flags.StringVar(&o.page, "page", "", "replace the tables of figures in this Markdown `file`")
}

// check finds a mistake before the runs do.
func (o outputs) check() error {
	if o.results != "" {
		if _, err := readResults(o.results); err != nil {
			return err
		}
	}
	if o.page != "" {
		if _, err := o.readPage(); err != nil {
			return err
		}
	}
	for _, file := range []string{o.results, o.chart, o.page} {
		if file == "" {
			continue
		}
		if err := os.WriteFile(file+".new", nil, 0o666); err != nil {
			return err
		}
		if err := os.Remove(file + ".new"); err != nil {
			return err
		}
	}
	return nil
}

func (o outputs) keep(fresh []row) error {
	if o.results == "" || len(fresh) == 0 {
		return nil
	}
	kept, err := readResults(o.results)
	if err != nil {
		return err
	}
	return writeResults(o.results, merge(kept, fresh))
}

// draw writes the chart and the page, from the results file if there is one.
func (o outputs) draw(rows []row) (err error) {
	if o.results != "" {
		if rows, err = readResults(o.results); err != nil {
			return err
		}
	}
	if len(rows) == 0 {
		return nil
	}
	if o.chart != "" {
		err = replaceFile(o.chart, chart(rows))
	}
	if o.page != "" && err == nil {
		var page []byte
		if page, err = o.readPage(); err == nil {
			page = tableUnder(summaryHeader).ReplaceAllLiteral(page, []byte(renderSummary(rows)))
			err = replaceFile(o.page, tableUnder(tableHeader).ReplaceAllLiteral(page, []byte(render(rows))))
		}
	}
	return err
}

// redraw runs nothing, and prints all that is kept.
func (o outputs) redraw(out io.Writer) error {
	if o.results == "" {
		return errors.New("-draw needs -results")
	}
	rows, err := readResults(o.results)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return fmt.Errorf("there are no results in %s", o.results)
	}
	_, err = io.WriteString(out, heading(rows)+render(rows))
	return errors.Join(err, o.draw(rows))
}

func tableUnder(header string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(header) + `\r?\n?(\|.*\n?)*`)
}

func (o outputs) readPage() ([]byte, error) {
	page, err := os.ReadFile(o.page)
	if err == nil && !tableUnder(tableHeader).Match(page) {
		err = fmt.Errorf("%s has no table that starts with %q", o.page, tableHeader)
	}
	return page, err
}
