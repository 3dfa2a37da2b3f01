package fault

// The codes of the live page.
var (
	PageToken      = define("config.page_token", "The live page would be served beyond loopback without a token, or its token is too weak.")
	PageDenied     = define("transport.page_denied", "A request to the live page lacks its token, or comes from another site or host name.")
	TooManyViewers = define("running.viewers", "The live page has as many viewers as it allows.")
)
