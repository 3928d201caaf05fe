// Package datadir names the file by which a broker and its Raft node both recognize a data directory.
package datadir

// IdentityFile is in the data directory of a broker that has been in a cluster.
const IdentityFile = "broker.properties"
