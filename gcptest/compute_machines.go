package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A machine is a machine type's size.
type machine struct{ cpus, memoryMB int }

// sharedCore are the types whose names do not give their sizes.
var sharedCore = map[string]machine{
	"e2-micro": {2, 1024}, "e2-small": {2, 2048}, "e2-medium": {2, 4096}, "f1-micro": {1, 614}, "g1-small": {1, 1740},
}

// memoryPerCPU is in MB, by class, or by series and class where a series differs.
var memoryPerCPU = map[string]int{
	"standard": 4096, "highmem": 8192, "highcpu": 1024, "n1-standard": 3840, "n1-highmem": 6656,
}

// listedMachines are the types that a list shows. A get finds any name of a known form.
const listedMachines wordList = "e2-highcpu-2 e2-highmem-2 e2-medium e2-micro e2-small e2-standard-2 e2-standard-4 e2-standard-8 " +
	"f1-micro g1-small n1-standard-1 n1-standard-2 n1-standard-4 n2-standard-2 n2-standard-4 n2-standard-8"

var (
	predefinedMachine = regexp.MustCompile(`^(\w+-([a-z]+))-(\d{1,4})(-lssd)?$`)
	customMachine     = regexp.MustCompile(`^(?:\w+-)?custom-(\d{1,4})-(\d{1,9})(-ext)?$`)
)

func machineNamed(name string) (machine, bool) {
	if m := customMachine.FindStringSubmatch(name); m != nil {
		cpus, _ := strconv.Atoi(m[1])
		memory, _ := strconv.Atoi(m[2])
		return machine{cpus, memory}, true
	}
	if m := predefinedMachine.FindStringSubmatch(name); m != nil && memoryPerCPU[m[2]] > 0 {
		cpus, _ := strconv.Atoi(m[3])
		return machine{cpus, cpus * cmp.Or(memoryPerCPU[m[1]], memoryPerCPU[m[2]])}, true
	}
	size, ok := sharedCore[name]
	return size, ok
}

func showMachine(c *call, name string, size machine) []byte {
	return encode(struct {
		Kind        string `json:"kind"`
		ID          uint64 `json:"id,string"`
		Name        string `json:"name"`
		Description string `json:"description"`
		CPUs        int    `json:"guestCpus"`
		MemoryMB    int    `json:"memoryMb"`
		Zone        string `json:"zone"`
		SelfLink    string `json:"selfLink"`
	}{
		"compute#machineType", placeID(name), name, fmt.Sprintf("%d vCPUs, %d MB RAM", size.cpus, size.memoryMB),
		size.cpus, size.memoryMB, c.Location, c.link(c.parent + "/machineTypes/" + name),
	})
}

func getMachineType(_ *Server, c *call) reply {
	size, ok := machineNamed(c.id)
	if !ok {
		return c.notFound(c.parent + "/machineTypes/" + c.id)
	}
	return c.ok(showMachine(c, c.id, size))
}

func listMachineTypes(_ *Server, c *call) reply {
	terms, err := parseFilter(c.query.Get("filter"))
	if err != nil {
		return badFilter(err)
	}
	var items []json.RawMessage
	for name := range strings.FieldsSeq(string(listedMachines)) {
		size, _ := machineNamed(name)
		if item := showMachine(c, name, size); terms.acceptJSON(item) {
			items = append(items, item)
		}
	}
	return c.list("compute#machineTypeList", "items", items, "")
}
