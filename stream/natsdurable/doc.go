// Package natsdurable serves streams from NATS JetStream on any number of workers. They share the
// streams, move them as workers join, leave or die, and store each result exactly once and in order.
// docs/durable.md describes the guarantee and its limits.
//
// # How it works
//
//  1. The server files each input message under a partition, by a hash of its id's words.
//  2. Workers send heartbeats that list the partitions they hold. The workers of one model get one run of
//     partitions, and within it a rendezvous hash, capped at an equal share, says who should hold which.
//     A worker counts as dead after five heartbeats. Each counts its own as they come back from the server,
//     so one that was frozen or cut off does not take the silence for the death of the others.
//     This only keeps work moving; steps 3 to 5 keep it right.
//  3. Each result expects the sequence of the one before it, and carries its place in the input log as
//     Pulse-Place. Places only rise. At most 128 results are unconfirmed, and any failure ends the ownership.
//     Only the last result of a burst is acknowledged, which proves those before it.
//  4. A new owner writes 129 fence markers as one atomic batch. That takes the output stream past every
//     sequence that a former owner's unconfirmed results can expect; a single marker would let all but one
//     through. If the server limits batches, both numbers are halved until one fits, which lowers throughput.
//  5. It reads the last stored place, loads the checkpoint, and replays the log, emitting nothing up to that
//     place. If the checkpoint is of another build, it compares the replay with the stored results, and restarts
//     a stream that differs in its number of rows, its statuses, its open segments or a final caption.
//  6. A checkpoint is committed by compare-and-swap on the manifest, once its results are stored. The manifest
//     names the model, tier and build that follow it. An owner that differs commits one of its own first.
//  7. Results, and how they are cut into messages, follow from the log alone. So each worker appends its limits
//     and settings when it starts, and a tick at least every second. Streams go idle by the log's timestamps.
//     A stretch with no tick is an outage, which counts for at most 3 s, and a quarter, of the idle time.
//
// JetStream's own tools do not give this. Pinned consumers redeliver out of order and let a thawed owner
// go on. Nats-Msg-Id drops repeats within a window, but fences nothing.
//
// # On a cluster
//
// Each partition also has a log of its own, which a subject mapping in the servers feeds. When input first comes
// there, the owner runs the shared log's input, and commits a checkpoint whose position is in the other log.
// That one write is the whole move. Ticks, settings and unmapped input stay in the shared log. They take effect where
// a mark in the partition's log names their sequence, so that one log still decides the order.
//
// Nothing else in NATS divides a subject: streams may not overlap, a republished message loses its reply subject,
// and a sourced one has passed the first leader. Workers that routed input would lose it while none runs.
// Checkpoints share one stream, since they are small beside the input.
//
// # The store
//
// With the default prefixes, the JetStream streams and their subjects are:
//
//	pulse_result_in               signal.* and signal.*.*                      input
//	                              _PULSE.result.in.*.tick                      ticks
//	                              _PULSE.result.in.all.terms                   limits and settings
//	                              _PULSE.result.in.<partition>.table           tables of settings
//	pulse_result_in_<partition>   signal.*.result.<partition>.of8, and .*.*    mapped input
//	                              _PULSE.result.in.<partition>.mark            marks
//	pulse_result_out_<partition>  _PULSE.result.out.<partition>.result.>       results
//	                              _PULSE.result.out.<partition>.fence          fence markers
//	pulse_result_state            _PULSE.result.state.>                        settings, manifests and checkpoints
//
// Input in the model's usual form is stored as _PULSE.result.in.<partition>.data.<id>. The other form, such as
// signal.<id>.<input> for a model with one input, keeps its subject. Every partition reads that and picks its own,
// so it costs more. A service on "signal" gives that form up if another has a prefix such as "signal.b".
//
// The settings and manifests are JSON with a Version. A checkpoint holds a [stream.Sequencer]'s snapshot, cut into
// messages that the manifest lists. Later releases must open this store, so testdata keeps one of each version.
package natsdurable
