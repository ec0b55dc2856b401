// virtual-ip takes kube-vip's place in the static pod of the vSphere template, and needs from that pod what kube-vip does.
//
// It holds the virtual IP while it holds a Lease, for which it asks its own host's API server with the mounted kubeconfig.
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	device = "eth0"
	// An address under a label of its own can be added and removed without touching the device's others.
	label = device + ":vip"
)

func main() {
	address := net.ParseIP(os.Getenv("address")).To4()
	if address == nil {
		log.Fatal("the variable address must be an IPv4 address")
	}
	config, err := clientcmd.BuildConfigFromFlags("https://kubernetes:"+os.Getenv("port"), "/etc/kubernetes/admin.conf")
	check(err)
	name, err := os.Hostname()
	check(err)
	release()

	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Name: "virtual-ip", Namespace: os.Getenv("cp_namespace")},
			Client:     coordination.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: name},
		},
		LeaseDuration: 15 * time.Second,
		RenewDeadline: 10 * time.Second,
		RetryPeriod:   2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {
				check(hold(address))
				check(announce(address))
			},
			OnStoppedLeading: release,
		},
	})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func hold(address net.IP) error {
	return errors.Join(
		configure(unix.SIOCSIFADDR, address),
		configure(unix.SIOCSIFNETMASK, net.IPv4bcast.To4()),
	)
}

func release() {
	check(configure(unix.SIOCSIFADDR, net.IPv4zero.To4()))
}

func configure(operation uint, value net.IP) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq(label)
	if err != nil {
		return err
	}
	if err := request.SetInet4Addr(value); err != nil {
		return err
	}
	return unix.IoctlIfreq(socket, operation, request)
}

// announce sends a gratuitous ARP request, so that neighbours forget the address's last holder.
func announce(address net.IP) error {
	link, err := net.InterfaceByName(device)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// Ethernet, IPv4, the lengths of their addresses, and the operation "request".
	header := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	packet := slices.Concat(header, []byte(link.HardwareAddr), []byte(address), make([]byte, 6), []byte(address))
	// The protocol is ARP's number, 0x0806, in network byte order.
	everyone := unix.SockaddrLinklayer{Protocol: 0x0608, Ifindex: link.Index, Halen: 6, Addr: [8]byte{255, 255, 255, 255, 255, 255}}
	return unix.Sendto(socket, packet, 0, &everyone)
}
