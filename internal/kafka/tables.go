package kafka

// TableSetting is the topic setting that makes a table. Kafka has none like it.
const TableSetting = "rillog.table"

// The values of TableSetting.
const (
	TableOff        = "false"
	TableConverting = "converting"
	TableOn         = "true"
)
