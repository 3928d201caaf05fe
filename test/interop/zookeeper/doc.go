// Package zookeeper tests coordinator/zookeeper against Debian's ZooKeeper,
// which the tests start on loopback. Run them with .ci/zookeeper.
package zookeeper
