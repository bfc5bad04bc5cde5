// Package lock holds token-owned locks in Redis.
//
// Start with [New] and [Client.Do]:
//
//	c, err := lock.New(rdb, lock.Config{})
//	defer c.Close()
//	err = c.Do(ctx, "nightly-report", lock.Options{}, func(ctx context.Context, lease *lock.Lease) error {
//		return report(ctx, lease.Fence())
//	})
//
// # Holding a lock
//
// [Client.Acquire] waits in a first-come queue and [Client.TryAcquire] does not.
// Both return a [Lease], which renews itself until it is released. Its context
// ends before anyone else can get the lock, so work that obeys the context never
// overlaps with the next holder's. Work that cannot be stopped in time should
// pass [Lease.Fence] to whatever it writes to.
//
// Callers of one Client that want the same exclusive lock first line up inside it,
// for at most 25ms. Until then [Client.Inspect] does not show them, and a caller
// of another Client may get ahead.
//
// [Options] turn a lock into a shared one, a pool of slots or a once-per-period
// guard, or detach it so that another process can [Client.Extend] and
// [Client.Release] it by token.
//
// # Looking after locks
//
// [Client.Inspect], [Client.List] and [Client.History] only read.
// [Client.Force] frees a lock without letting two holders overlap.
//
// # Servers
//
// A Client works on one Redis or Valkey, with or without replicas, on a Sentinel
// group or on a Cluster. [NewQuorum] spreads a lock over independent servers.
// The key of a held lock is the classic SET NX PX string, so clients that follow
// that convention and this package exclude each other.
//
// A context that ends does not interrupt a script that is on its way to a silent
// server; half of [Config.Timeout] does. The calls that only read obey their
// context's deadline if the go-redis client has ContextTimeoutEnabled.
package lock
