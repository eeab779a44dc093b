package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"
)

// A machine is a custom resource: a VM that should exist.
type machine struct {
	Name, UID string
	Status    status
}

type status struct {
	Phase  phase
	Token  string // of the operation, while it is creating
	Reason string // why it has failed
}

type phase int

const (
	pending phase = iota
	creating
	ready
	failed
)

// A store stands for the Kubernetes API server. Only it outlives a restart.
type store struct {
	// beforeSave, if set, is called with each status that is about to be saved.
	beforeSave func(machine)

	mu  sync.Mutex
	vms map[string]machine
}

func vmName(i int) string { return fmt.Sprintf("vm-%04d", i) }

func newStore(vms int) *store {
	s := &store{vms: map[string]machine{}}
	for i := range vms {
		s.vms[vmName(i)] = machine{Name: vmName(i), UID: uuid.NewString()}
	}
	return s
}

func (s *store) names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.vms))
}

func (s *store) get(name string) machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.vms[name]
}

func (s *store) saveStatus(ctx context.Context, vm machine) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.beforeSave != nil {
		s.beforeSave(vm)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.vms[vm.Name] = vm
	return nil
}
