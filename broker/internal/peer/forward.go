package peer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errcode"
)

const (
	// maxPetitions bounds the calls to another broker at once, urgent and ordinary each.
	maxPetitions = 32
	// firstPatience is how long the first try of a repeatable call waits for its
	// answer. Later tries wait longer, up to lastPatience, which other calls get.
	firstPatience = 2 * time.Second
	lastPatience  = time.Minute
	// farewell is how long a replaced controller may still take to answer.
	farewell = 250 * time.Millisecond

	firstPause, lastPause = 5 * time.Millisecond, 500 * time.Millisecond
)

var errNoController = fmt.Errorf("%w: no controller is known", rillog.ErrNotController)

// forward makes a petition to the controller, whichever broker that is or becomes.
func forward[A, R any](ctx context.Context, f *forwarder, p petition[A, R], args A) (result R, err error) {
	err = f.put(ctx, plea{p.heading, &args, &result, func(ctx context.Context) (err error) {
		result, err = p.run(f.engine, ctx, args)
		return err
	}})
	return result, err
}

// plea is a petition with its arguments and the place for its result.
type plea struct {
	heading
	args, result jsonValue
	// here asks this broker's own controller.
	here func(context.Context) error
}

// put returns once there is a verdict, and this broker shows it if it should.
func (f *forwarder) put(ctx context.Context, p plea) error {
	local, err := f.persist(ctx, p)
	switch {
	case p.traits&visible == 0:
	case err == nil && !local:
		if err := f.Told(ctx, f.m.cfg.Self.ID); err != nil {
			return fmt.Errorf("%w: the change is stored, but this broker has not heard of it: %w", rillog.ErrOutcomeUnknown, err)
		}
	case errcode.IsAny(err, rillog.ErrTopicExists, rillog.ErrInvalidUpdateVersion):
		_ = f.Told(ctx, f.m.cfg.Self.ID) // the caller may look for what it lost to
	}
	return err
}

// persist tries until there is a verdict, and says whether this broker gave it.
func (f *forwarder) persist(ctx context.Context, p plea) (local bool, err error) {
	m := f.m
	var unsure bool
	for try, patience := 0, firstPatience; ; try++ {
		image, replaced := m.cfg.View.Watch()
		to, known := image.Broker(image.ControllerID)
		if p.traits&repeatable == 0 {
			patience = lastPatience
		}
		switch local = image.ControllerID == m.cfg.Self.ID; {
		case local:
			err = p.here(ctx)
		case known:
			err = f.ask(ctx, p, errand{op: p.name, cluster: image.ClusterID, to: to, patience: patience})
		default:
			err = errNoController
		}
		if errors.Is(err, rillog.ErrTimeout) {
			patience = min(2*patience, lastPatience)
		}
		unsure = unsure || errors.Is(err, rillog.ErrOutcomeUnknown) && p.traits&harmless == 0
		if err == nil {
			return local, nil
		}
		if f.mayPass(err, p.traits) {
			stop := f.pause(ctx, replaced, try)
			if stop == nil {
				continue
			}
			err = fmt.Errorf("%w, after: %w", stop, err)
		}
		if unsure && !errors.Is(err, rillog.ErrOutcomeUnknown) {
			err = fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, err)
		}
		return local, err
	}
}

// mayPass reports whether another try is safe, and could end otherwise.
func (f *forwarder) mayPass(err error, traits trait) bool {
	st, _ := f.m.look()
	switch {
	case errors.Is(err, rillog.ErrClosed), !st.company && errcode.IsAny(err, rillog.ErrStorage, rillog.ErrDiskFull):
		return false // no other controller can do better
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		return traits&repeatable != 0
	}
	return errcode.IsAny(err, rillog.ErrNotController, rillog.ErrStaleControllerEpoch, rillog.ErrNetwork)
}

// pause waits for news, or longer with each try.
func (f *forwarder) pause(ctx context.Context, news <-chan none, try int) error {
	timer := time.NewTimer(min(firstPause<<min(try, 10), lastPause))
	defer timer.Stop()
	select {
	case <-news:
	case <-timer.C:
	case <-ctx.Done():
	case <-f.m.life.Done():
	case <-f.m.cfg.Dialer.Done():
		return rillog.ErrClosed
	}
	if f.m.life.Err() != nil {
		return context.Cause(f.m.life)
	}
	return ctx.Err()
}

// ask makes one try at another broker, and gives up soon after that is replaced.
func (f *forwarder) ask(ctx context.Context, p plea, e errand) error {
	try, cancel := context.WithCancel(ctx)
	watched := make(chan none)
	go func() {
		defer close(watched)
		defer cancel()
		f.awaitSuccessor(try, e.to)
	}()
	defer func() {
		cancel()
		<-watched
	}()
	places := f.ordinary
	if p.traits&urgent != 0 {
		places = f.urgent
	}
	select {
	case places <- none{}:
		defer func() { <-places }()
	case <-try.Done():
		return fmt.Errorf("%w: too many calls await broker %d", rillog.ErrNetwork, e.to.ID)
	}
	return f.m.petitions.call(try, e, p.args, p.result)
}

func (f *forwarder) awaitSuccessor(ctx context.Context, controller metadata.Broker) {
	for {
		image, replaced := f.m.cfg.View.Watch()
		if now, _ := image.Broker(image.ControllerID); now != controller {
			break
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return
		}
	}
	chans.Sleep(ctx, farewell)
}
