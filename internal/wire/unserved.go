package wire

import (
	"context"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// refuseUnserved answers a request whose key or version is not advertised, for a client that sends it
// all the same, and would take a closed connection for an outage. It fails if no response can say so.
func (c *serverConn) refuseUnserved(key, version int16) (rillog.Reply, error) {
	if ours, served := c.server.versions[key]; served && key == kmsg.ApiVersions.Int16() && version > ours.MaxVersion {
		return offerVersions(ours), nil
	}
	cause := fmt.Errorf("%w: this broker does not serve %s (key %d) version %d", rillog.ErrUnsupportedVersion, kmsg.NameForKey(key), key, version)
	resp := failedResponse(key, version, cause)
	if resp == nil {
		return nil, cause
	}
	if !c.warned {
		c.warned = true
		c.server.logger.Warn("refused a request", "client", c.conn.RemoteAddr(), "reason", cause)
	}
	return func(context.Context) (kmsg.Response, error) { return resp, nil }, nil
}

// failedResponse is nil unless that version of the response is known, and has an error code for the whole request.
func failedResponse(key, version int16, cause error) kmsg.Response {
	resp, sent := kmsg.ResponseForKey(key), kmsg.ResponseForKey(key)
	if resp == nil || version < 0 || version > resp.MaxVersion() {
		return nil
	}
	field := func(of kmsg.Response, name string) reflect.Value { return reflect.ValueOf(of).Elem().FieldByName(name) }
	if field(resp, "ErrorCode").Kind() != reflect.Int16 {
		return nil
	}
	code, message := errcode.Encode(cause)
	field(resp, "ErrorCode").SetInt(int64(code))
	if f := field(resp, "ErrorMessage"); f.IsValid() && f.Type() == reflect.TypeOf(message) {
		f.Set(reflect.ValueOf(message))
	}
	// A version from before the code was added would read as a success.
	resp.SetVersion(version)
	if sent.SetVersion(version); sent.ReadFrom(resp.AppendTo(nil)) != nil || field(sent, "ErrorCode").IsZero() {
		return nil
	}
	return resp
}

// offerVersions answers an ApiVersions that is too new to read, in the one
// form that every client knows: version 0.
func offerVersions(ours kmsg.ApiVersionsResponseApiKey) rillog.Reply {
	return func(context.Context) (kmsg.Response, error) {
		resp := kmsg.NewPtrApiVersionsResponse()
		resp.ErrorCode = errcode.Of(rillog.ErrUnsupportedVersion)
		resp.ApiKeys = append(resp.ApiKeys, ours)
		return resp, nil
	}
}
