package topicconfig

import (
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// TableMode is a value of rillog.table, with "" for false.
type TableMode string

// The modes.
const (
	NoTable TableMode = ""
	// Converting refuses the writes that a table would, while the records from before are checked.
	Converting TableMode = "converting"
	IsTable    TableMode = "true"
)

var tableModes = map[string]TableMode{kafka.TableOff: NoTable, kafka.TableConverting: Converting, kafka.TableOn: IsTable}

// CheckDefaults is Parse for the settings that a broker gives all topics.
func CheckDefaults(defaults map[string]string) error {
	if _, set := defaults[kafka.TableSetting]; set {
		return fmt.Errorf("%w: %s is set on one topic at a time, by table.Open", rillog.ErrInvalidConfig, kafka.TableSetting)
	}
	_, err := Parse(defaults)
	return err
}
