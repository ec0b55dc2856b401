// vcenter serves govmomi's simulator, vcsim, and boots a lab host for each of its VMs that is powered on.
//
// Its arguments are the command that runs quorate-lab.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/cluster/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

const poll = 500 * time.Millisecond

func main() {
	listen := flag.String("listen", "", "the address and port to serve on")
	certificate := flag.String("certificate", "", "the file with the serving certificate")
	key := flag.String("key", "", "the file with its key")
	flag.Parse()
	log.Fatal(serve(context.Background(), *listen, *certificate, *key))
}

func serve(ctx context.Context, listen, certificate, key string) error {
	pair, err := tls.LoadX509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	model := simulator.VPX()
	model.Host = 0
	model.Autostart = false
	if err := model.Create(); err != nil {
		return err
	}
	model.Service.Listen = &url.URL{Host: listen, User: url.UserPassword("lab", "only-for-the-lab")}
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	model.Service.RegisterEndpoints = true
	hosts := &hosts{booted: map[string]bool{}}
	model.Map().Handler = hosts.noteClone
	server := model.Service.NewServer()

	client, err := govmomi.NewClient(ctx, server.URL, true)
	if err != nil {
		return err
	}
	root := client.ServiceContent.RootFolder
	all, err := view.NewManager(client.Client).CreateContainerView(ctx, root, []string{"VirtualMachine"}, true)
	if err != nil {
		return err
	}
	hosts.client = client.Client
	for {
		time.Sleep(poll)
		var vms []mo.VirtualMachine
		properties := []string{"name", "config.extraConfig", "runtime.powerState"}
		if err := all.Retrieve(ctx, []string{"VirtualMachine"}, properties, &vms); err != nil {
			log.Print(err)
			continue
		}
		hosts.follow(ctx, vms)
	}
}

// hosts keeps one lab host for each VM that is powered on.
type hosts struct {
	client *vim25.Client
	booted map[string]bool
	// The extra configuration that each clone was asked to have, by the clone's name.
	cloned sync.Map
}

// noteClone sees every request. vcsim drops a clone's extra configuration, which is where the user data is.
func (h *hosts) noteClone(_ *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if request, ok := method.Body.(*types.CloneVM_Task); ok && request.Spec.Config != nil {
		h.cloned.Store(request.Name, request.Spec.Config.ExtraConfig)
	}
	return nil, nil
}

func (h *hosts) follow(ctx context.Context, vms []mo.VirtualMachine) {
	on := map[string]bool{}
	for _, vm := range vms {
		id := vm.Self.Value
		on[id] = vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn
		if !on[id] || h.booted[id] {
			continue
		}
		if err := h.boot(ctx, vm); err != nil {
			log.Printf("cannot boot %s: %v", vm.Name, err)
			continue
		}
		h.booted[id] = true
	}
	for id := range h.booted {
		if on[id] {
			continue
		}
		if _, err := lab(nil, "remove-guest", id); err != nil {
			log.Printf("cannot remove %s: %v", id, err)
			continue
		}
		delete(h.booted, id)
	}
}

// boot starts a host from the VM's guestinfo, and reports the host's address as VMware Tools would.
func (h *hosts) boot(ctx context.Context, vm mo.VirtualMachine) error {
	options := object.OptionValueList(vm.Config.ExtraConfig)
	if cloned, found := h.cloned.Load(vm.Name); found {
		options = append(options, cloned.([]types.BaseOptionValue)...)
	}
	guest := map[string]string{"id": vm.Self.Value, "machine": vm.Name}
	for field, key := range map[string]string{"userData": "guestinfo.userdata", "metaData": "guestinfo.metadata"} {
		encoded, found := options.GetString(key)
		if !found {
			return fmt.Errorf("it has no %s", key)
		}
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return err
		}
		guest[field] = string(decoded)
	}
	input, err := json.Marshal(guest)
	if err != nil {
		return err
	}
	address, err := lab(input, "boot-guest")
	if err != nil {
		return err
	}
	log.Printf("booted %s at %s", vm.Name, address)
	report := &types.OptionValue{Key: "SET.guest.ipAddress", Value: address}
	change := types.VirtualMachineConfigSpec{ExtraConfig: []types.BaseOptionValue{report}}
	task, err := object.NewVirtualMachine(h.client, vm.Self).Reconfigure(ctx, change)
	if err != nil {
		return err
	}
	return task.Wait(ctx)
}

// lab runs quorate-lab, and returns what it prints.
func lab(input []byte, arguments ...string) (string, error) {
	command := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	command.Args = append(command.Args, arguments...)
	command.Stdin = bytes.NewReader(input)
	command.Stderr = os.Stderr
	output, err := command.Output()
	return strings.TrimSpace(string(output)), err
}
