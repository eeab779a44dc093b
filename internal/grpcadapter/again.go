package grpcadapter

import (
	"context"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// WriteBody writes the whole request, since its REST form leaves out some fields.
func (c *call) WriteBody(_ context.Context, w io.Writer) bool {
	data, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend([]byte(c.method.name+"\n"), c.own)
	if err == nil {
		_, err = w.Write(data)
	}
	return err == nil
}

// Keep returns the reply, which stays as it first came while a call has no outcome.
func (c *call) Keep([]byte) []byte {
	data, _ := proto.Marshal(c.reply) // it has been read from the wire
	return data
}

func (c *call) Replay(kept []byte) apicall.Answer {
	if err := proto.Unmarshal(kept, c.reply); err != nil {
		return apicall.Answer{Err: err}
	}
	return c.accept()
}

func (c *call) ReplaceRequestID(_, id string) {
	c.req = withField(c.own, c.method.input.Fields().ByName("request_id"), id)
}
