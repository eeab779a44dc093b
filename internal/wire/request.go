package wire

import (
	"io"
	"net/http"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// RequestObject returns the members in the first MiB of a request's JSON body,
// if the body can be read again.
func RequestObject(req *http.Request) jsonscan.Object {
	if req.GetBody == nil {
		return nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil
	}
	defer func() { _ = body.Close() }()
	data, _ := io.ReadAll(io.LimitReader(body, 1<<20))
	object, _ := jsonscan.Scan(data)
	return object
}
