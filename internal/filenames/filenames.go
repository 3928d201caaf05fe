// Package filenames names the file by which a broker and its Raft node both recognize a data directory.
package filenames

// Identity is in the data directory of a broker that has been in a cluster.
const Identity = "broker.properties"
