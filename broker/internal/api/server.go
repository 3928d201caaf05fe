// Package api handles Kafka's requests, a file for each kind. The same handlers
// serve callers in this process and over TCP.
package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
)

// Route serves one kind of request, in the versions that its wire.Kind gives.
type Route struct {
	key    int16
	handle handler
}

type handler func(context.Context, wire.Caller, kmsg.Request) rillog.Reply

// async makes a route for a handler that leaves its waiting to the Reply, so
// that the connection's next request can start meanwhile.
func async[R kmsg.Request](handle func(context.Context, wire.Caller, R) rillog.Reply) Route {
	var kind R
	return Route{key: kind.Key(),
		handle: func(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
			typed, ok := req.(R)
			if !ok {
				return refuse(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, req, req.Key()))
			}
			return handle(ctx, from, typed)
		}}
}

// Direct makes a route for a handler that finishes before the connection's next request starts.
func Direct[R kmsg.Request](handle func(context.Context, wire.Caller, R) kmsg.Response) Route {
	return async(func(ctx context.Context, from wire.Caller, req R) rillog.Reply {
		return answer(handle(ctx, from, req))
	})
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
	// BrokerID is held against the id that a client expects. Set it before the first request.
	BrokerID int32

	handlers [wire.KindCount]handler
	view     *metadata.View
}

// NewServer serves the routes, and ApiVersions to advertise them and the view's feature level.
func NewServer(view *metadata.View, routes ...[]Route) *Server {
	s := &Server{view: view}
	for _, r := range append(slices.Concat(routes...), Direct(s.apiVersions)) {
		kind := wire.KindOf(r.key)
		if !kind.Known() {
			panic(fmt.Sprintf("api: the route for key %d has no wire.Kind", r.key))
		}
		s.handlers[kind.Index()] = r.handle
	}
	return s
}

// Versions implements wire.Handler.
func (s *Server) Versions(key int16) (lowest, highest int16, ok bool) {
	kind := wire.KindOf(key)
	if s.handlerOf(kind) == nil {
		return 0, 0, false
	}
	lowest, highest = kind.Served()
	return lowest, highest, true
}

// handlerOf is nil for a kind without a route.
func (s *Server) handlerOf(kind *wire.Kind) handler {
	if !kind.Known() {
		return nil
	}
	return s.handlers[kind.Index()]
}

// Handle implements wire.Handler.
func (s *Server) Handle(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
	kind := wire.KindOf(req.Key())
	handle := s.handlerOf(kind)
	lowest, highest := kind.Served()
	if v := req.GetVersion(); handle == nil || v < lowest || v > highest {
		return refuse(fmt.Errorf("%w: %s version %d", rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()), v))
	}
	return handle(ctx, from, req)
}

func (s *Server) apiVersions(_ context.Context, _ wire.Caller, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.Version = req.Version
	if resp.ErrorCode = s.checkIdentity(req); resp.ErrorCode != 0 {
		return resp
	}
	for kind := range wire.Kinds() {
		if lowest, highest, ok := s.Versions(kind.Key()); ok {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: kind.Key(), MinVersion: lowest, MaxVersion: highest})
		}
	}
	level := int16(s.view.Image().Level)
	// The level never falls, and no other feature changes.
	resp.FinalizedFeaturesEpoch = int64(level)
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: metadata.LevelName, MinVersion: int16(metadata.Level1), MaxVersion: int16(metadata.LatestLevel)}}
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: metadata.LevelName, MinVersionLevel: level, MaxVersionLevel: level}}
	if _, _, ok := s.Versions(kmsg.ConsumerGroupHeartbeat.Int16()); ok {
		const name = "group.version"
		resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: name, MaxVersion: 1})
		if metadata.Level(level) >= metadata.Level2 {
			resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: 1, MaxVersionLevel: 1})
		}
	}
	if _, highest, _ := s.Versions(kmsg.EndTxn.Int16()); highest >= firstBumpingEndTxn {
		const name = "transaction.version"
		resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: name, MaxVersion: 2})
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: 2, MaxVersionLevel: 2})
	}
	return resp
}
