package rpc

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

func TestEveryMethodInTheTableHasARESTForm(t *testing.T) {
	count := 0
	for service, lines := range services() {
		if strings.HasPrefix(service, "#") {
			continue
		}
		for line := range strings.Lines(lines) {
			columns := strings.Fields(line)
			m, err := parseMethod(protoreflect.FullName(service), columns)
			if err != nil {
				t.Fatal(err)
			}
			form := m.bindings.RESTForm(dynamicpb.NewMessage(m.request), "host", nil)
			if len(columns) > 3 && len(m.bindings) != (len(columns)-3)/3 || !strings.HasPrefix(form.URL.Path, "/") || columns[1] != "-" && !m.answer.isRead() {
				t.Errorf("%s: %s has %d forms, and the first is %s %s", service, line, len(m.bindings), form.Verb, form.URL)
			}
			count++
		}
	}
	if count < 10_000 {
		t.Errorf("the table has only %d methods", count)
	}
}
