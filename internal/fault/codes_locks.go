package fault

// InUse is the code of a lock that another process holds.
var InUse = define("config.in_use", "Another process has locked the store or the state folder.")
