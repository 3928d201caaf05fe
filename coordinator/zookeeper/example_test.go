package zookeeper_test

import (
	"context"
	"fmt"

	"github.com/rillog/rillog/coordinator/zookeeper"
)

// This needs an ensemble, so it is compiled but not run.
func ExampleMembers() {
	members, err := zookeeper.Members(context.Background(), zookeeper.Config{Servers: []string{"127.0.0.1:2181"}, Chroot: "/rillog/prod"})
	if err != nil {
		fmt.Println(err)
	}
	for _, m := range members {
		fmt.Println(m.ID, m.Host, m.Port)
	}
}
