// Package api handles Kafka's requests, a file for each kind. The same handlers
// serve callers in this process and over TCP.
package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
)

// Route serves one kind of request, in a range of versions.
type Route struct {
	key, lowest, highest int16
	handle               func(context.Context, wire.Caller, kmsg.Request) rillog.Reply
}

// staged makes a route for a handler that leaves its waiting to the Reply, so
// that the connection's next request can start meanwhile.
func staged[R kmsg.Request](lowest, highest int16, handle func(context.Context, wire.Caller, R) rillog.Reply) Route {
	var kind R
	return Route{key: kind.Key(), lowest: lowest, highest: highest,
		handle: func(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
			typed, ok := req.(R)
			if !ok {
				return refuse(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, req, req.Key()))
			}
			return handle(ctx, from, typed)
		}}
}

// direct makes a route for a handler that finishes before the connection's next request starts.
func direct[R kmsg.Request](lowest, highest int16, handle func(context.Context, wire.Caller, R) kmsg.Response) Route {
	return staged(lowest, highest, func(ctx context.Context, from wire.Caller, req R) rillog.Reply {
		return answer(handle(ctx, from, req))
	})
}

// Direct is direct, for handlers in other packages.
func Direct[R kmsg.Request](lowest, highest int16, handle func(context.Context, wire.Caller, R) kmsg.Response) Route {
	return direct(lowest, highest, handle)
}

// Private makes a route for one of Rillog's own requests. All of handle runs in
// the Reply, so it may wait.
func Private(key int16, handle func(ctx context.Context, body []byte) ([]byte, error)) Route {
	return Route{key: key, handle: func(_ context.Context, _ wire.Caller, req kmsg.Request) rillog.Reply {
		private, ok := req.(*wire.Private)
		if !ok {
			return refuse(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, req, key))
		}
		return func(ctx context.Context) (kmsg.Response, error) {
			body, err := handle(ctx, private.Body)
			return &wire.PrivateReply{Kind: key, Err: err, Body: body}, nil
		}
	}}
}

func answer(resp kmsg.Response) rillog.Reply {
	return func(context.Context) (kmsg.Response, error) { return resp, nil }
}

func refuse(err error) rillog.Reply {
	return func(context.Context) (kmsg.Response, error) { return nil, err }
}

// Server is a wire.Handler over a fixed set of routes.
type Server struct {
	routes map[int16]Route
	view   *metadata.View
}

// NewServer serves the routes, and ApiVersions to advertise them and the view's feature level.
func NewServer(view *metadata.View, routes ...[]Route) *Server {
	s := &Server{routes: map[int16]Route{}, view: view}
	for _, r := range append(slices.Concat(routes...), direct(0, 3, s.apiVersions)) {
		s.routes[r.key] = r
	}
	return s
}

// Versions implements wire.Handler.
func (s *Server) Versions(key int16) (lowest, highest int16, ok bool) {
	r, ok := s.routes[key]
	return r.lowest, r.highest, ok
}

// Handle implements wire.Handler.
func (s *Server) Handle(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
	r, ok := s.routes[req.Key()]
	if v := req.GetVersion(); !ok || v < r.lowest || v > r.highest {
		return refuse(fmt.Errorf("%w: %s version %d", rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()), v))
	}
	return r.handle(ctx, from, req)
}

func (s *Server) apiVersions(_ context.Context, _ wire.Caller, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.Version = req.Version
	for _, key := range slices.SortedFunc(maps.Keys(s.routes), cmp.Compare) {
		r := s.routes[key]
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: r.lowest, MaxVersion: r.highest})
	}
	level := int16(s.view.Image().Level)
	// The level never falls, and no other feature changes.
	resp.FinalizedFeaturesEpoch = int64(level)
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: metadata.LevelName, MinVersion: int16(metadata.Level1), MaxVersion: int16(metadata.LatestLevel)}}
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: metadata.LevelName, MinVersionLevel: level, MaxVersionLevel: level}}
	if s.routes[kmsg.EndTxn.Int16()].highest >= 5 {
		const name = "transaction.version"
		resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: name, MaxVersion: 2})
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: 2, MaxVersionLevel: 2})
	}
	return resp
}
