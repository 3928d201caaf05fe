package zkserver

import (
	"math/rand/v2"
	"net"
	"runtime"
)

// OwnLoopback returns a host on which no other test takes the ports of a server that is down.
func OwnLoopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return net.IPv4(127, 1+rand.N[byte](250), rand.N[byte](250), 1+rand.N[byte](250)).String()
}

// FreeAddresses returns n different ports on one such host.
func FreeAddresses(n int) ([]string, error) {
	host, addrs := OwnLoopback(), make([]string, n)
	for i := range addrs {
		l, err := net.Listen("tcp", host+":0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = l.Close() }() // it is held only until all are chosen
		addrs[i] = l.Addr().String()
	}
	return addrs, nil
}
