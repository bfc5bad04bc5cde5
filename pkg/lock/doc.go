// Package lock holds token-owned locks in Redis.
//
// Start with [New] and [Client.Do]:
//
//	c, err := lock.New(rdb, lock.Config{})
//	if err != nil {
//		return err
//	}
//	defer c.Close()
//	err = c.Do(ctx, "nightly-report", lock.Options{}, func(ctx context.Context, lease *lock.Lease) error {
//		return report(ctx, lease.Fence())
//	})
//
// Package connect makes a Client from a URL, and package locktest makes one that needs no Redis.
//
// # Holding a lock
//
// [Client.Acquire] waits in a first-come queue and [Client.TryAcquire] does not.
// Both return a [Lease], which renews itself until it is released. Its context
// ends before anyone else can get the lock, so work that obeys the context never
// overlaps with the next holder's. Work that cannot be stopped in time should
// pass [Lease.Fence] to whatever it writes to.
//
// [Options] turn a lock into a shared one or a pool of slots, take several at once,
// or grant it once for each [Turn]. They can also detach it, so that other processes
// can [Client.Attach] to it, [Client.Extend] it and [Client.Release] it by its token.
//
// # Callers of one Client
//
// Callers that wait for the same exclusive lock, on the same terms, line up inside their Client
// behind one entry in Redis. For 25ms after a grant, a release passes the lock to the next of them
// with no round trip. The Client then gives it back, and queues behind the others. So each Client's
// callers are served in order, and Clients take turns.
//
// Such leases share a token, but each has its own context and a higher fence. A release that passes
// the lock on does not ask Redis, so a loss in those 25ms is reported only to the lease that is current
// when the Client hears of it. A caller keeps out of the line, and has every grant and release
// confirmed, if it sets [Options.Token] or [Options.Waiting], or if its Client has [Config.History].
//
// # Looking after locks
//
// [Client.Inspect], [Client.List], [Client.Status] and [Client.History] only read.
// [Client.Force] frees a lock without letting two holders overlap.
//
// # Servers
//
// A Client works on one Redis or Valkey, with or without replicas, on a Sentinel
// group or on a Cluster. [NewQuorum] spreads a lock over independent servers.
// The key of a held lock is the classic SET NX PX string, so clients that follow
// that convention and this package exclude each other.
//
// A server that is new to rlock, or has lost its data, grants nothing for two seconds.
//
// Every call returns within a tenth of a second of its context's end, and undoes in the background what it may have begun.
// The context's values reach go-redis hooks. Calls that share a pipeline give those of the first.
// Hooks must not change commands, since some calls go round them. When a renewal stalls or its connection
// breaks, locks move to a client of rlock's own: for a minute, or for good if the server has restarted or been replaced.
package lock
