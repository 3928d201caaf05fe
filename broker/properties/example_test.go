package properties_test

import (
	"fmt"
	"log"

	"github.com/rillog/rillog/broker/properties"
)

func ExampleParse() {
	parsed, err := properties.Parse(map[string]string{
		"log.dirs":       "data",
		"listeners":      "PLAINTEXT://127.0.0.1:9092",
		"num.partitions": "3",
		"num.io.threads": "8",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(parsed.Config.Dir, parsed.Config.Partitions, parsed.Listen)
	fmt.Println(parsed.Warnings)
	// Output:
	// data 3 127.0.0.1:9092
	// [num.io.threads is ignored]
}
