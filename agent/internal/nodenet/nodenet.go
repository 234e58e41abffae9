// Package nodenet finds the address and network interface at which other nodes reach this one.
package nodenet

import (
	"errors"
	"net"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Detect describes this node's network. If address is empty, it is that of [FindLocalIP]. If no interface
// has address, as behind NAT, the interface is the one that reaches servers.
func Detect(address string, servers []identity.Member) (*spec.NodeNetwork, error) {
	if address != "" {
		ips, _ := net.LookupIP(address) // a name need only resolve on the other nodes
		if name := findInterface(ips...); name != "" {
			return &spec.NodeNetwork{Address: address, Interface: name}, nil
		}
	}
	ip, err := FindLocalIP(servers)
	switch {
	case address != "":
	case err != nil:
		return nil, err
	default:
		address = ip.String()
	}
	return &spec.NodeNetwork{Address: address, Interface: findInterface(ip)}, nil
}

// FindLocalIP returns the source IP of the kernel's route to one of servers. It prefers one that is not
// loopback, because the host name of a server on this machine often resolves to 127.0.1.1.
func FindLocalIP(servers []identity.Member) (localIP net.IP, _ error) {
	var errs []error
	for _, server := range servers {
		conn, err := net.Dial("udp", server.Address) // sends no packet
		if err != nil {
			errs = append(errs, err)
			continue
		}
		localIP = conn.LocalAddr().(*net.UDPAddr).IP
		if _ = conn.Close(); !localIP.IsLoopback() {
			break
		}
	}
	if localIP == nil {
		return nil, errors.Join(append(errs, errors.New("there is no route to a server"))...)
	}
	if localIP.IsLoopback() && !slices.ContainsFunc(servers, isLoopbackOnly) {
		addresses, _ := net.InterfaceAddrs() // on error, localIP still serves this machine
		for _, address := range addresses {
			if subnet, ok := address.(*net.IPNet); ok && subnet.IP.IsGlobalUnicast() {
				return subnet.IP, nil
			}
		}
	}
	return localIP, nil
}

// isLoopbackOnly reports whether server's address means loopback on every machine, so that the cluster
// has no other.
func isLoopbackOnly(server identity.Member) bool {
	host, _, _ := net.SplitHostPort(server.Address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// findInterface returns the name of a network interface that has one of ips, or "".
func findInterface(ips ...net.IP) string {
	interfaces, _ := net.Interfaces() // the name is optional
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			if subnet, ok := address.(*net.IPNet); ok && slices.ContainsFunc(ips, subnet.IP.Equal) {
				return candidate.Name
			}
		}
	}
	return ""
}
