// Package natscore keeps a core service's place on NATS. Of all services with the same prefixes one is
// the owner, which runs the streams, and the others stand by. The package elects the owner, hands the
// streams over when it stops, and notices when the service cannot hear or be heard.
//
// Services talk on _PULSE.<output prefix>.core.<input prefix>, with ~ for each dot and + for each wildcard.
// A queue group would not do, since it deals each stream's messages out among its members.
// For the same reason all input comes by one connection. Where that has a tap, the owner's input and results pass the
// client by, except around a handover or a reconnect: see shortcut and Gate.
//
//  1. Each sends a heartbeat every 0.5 s, and then flushes its connection. Another counts as dead after four such
//     rounds and 2.25 s, so a service that was frozen does not take the silence for the death of the others.
//  2. A new service asks who else is there. If the server answers "no responders" it becomes the owner at once.
//     Otherwise it keeps its input until it hears an owner, or has waited as after a crash.
//  3. The owner has a lease for 1.75 s from each heartbeat that the server has seen. Without one its results wait,
//     and they are dropped if it has been replaced.
//  4. Of two owners, one with a lease stays. If that does not decide, the successor of the other does, or else the older.
//  5. In a handover both services take input for about 0.1 s: the owner runs it, and the heir keeps it. The owner then
//     sends its streams, with a checksum of each message of that time, and the heir skips the messages that match.
//     Where messages are equal, marks that the owner sent among them tell which is which. That fails if they reach
//     the two services more than a fifth of their interval apart.
package natscore
