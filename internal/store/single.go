package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// Single is a Store on one deployment.
type Single struct{ *transport.Deployment }

// NewSingle returns a Store on rdb.
func NewSingle(rdb redis.UniversalClient, config transport.Config) (*Single, error) {
	d, err := transport.New(rdb, config)
	return &Single{d}, err
}

// Open implements [Store].
func (s *Single) Open(request *protocol.Request) (Handle, error) { return s.open(request), nil }

// Run implements [Store].
func (s *Single) Run(ctx context.Context, op protocol.Op) (Result, error) {
	return s.Deployment.Run(ctx, s.Timeout(), op, transport.ReplicaSet{})
}
