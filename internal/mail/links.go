package mail

import (
	"context"
	netmail "net/mail"
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/identity"
)

const (
	signInLinkLife = 15 * time.Minute
	// One caller may ask for callerBurst links at once, and then for one more each callerInterval.
	callerBurst, callerInterval = 20, 30 * time.Second
	// maxCallers is how many callers' requests are counted. The one who asked longest ago is forgotten.
	maxCallers = 16384
	// maxLinkRequests is how many addresses may wait to be looked up.
	maxLinkRequests = 1024
	// maxTyped is longer than any address with its owner's name.
	maxTyped = 512
)

// linkRequests holds the requests for sign-in links.
type linkRequests struct {
	addresses chan string
	callers   *lru.Cache[netip.Prefix, *rate.Limiter]
}

func newLinkRequests() linkRequests {
	callers, _ := lru.New[netip.Prefix, *rate.Limiter](maxCallers) // the size is above zero
	return linkRequests{make(chan string, maxLinkRequests), callers}
}

// allow counts a caller's request. A whole /64 is one caller, because one machine can use all of it.
func (l linkRequests) allow(caller netip.Addr, now time.Time) bool {
	caller = caller.Unmap()
	network, _ := caller.Prefix(min(caller.BitLen(), 64)) // within the address's length
	l.callers.ContainsOrAdd(network, rate.NewLimiter(rate.Every(callerInterval), callerBurst))
	limiter, known := l.callers.Get(network)
	return known && limiter.AllowN(now, 1)
}

// AskForLink has a sign-in link mailed to an address, if one user has it. It returns before the address
// is looked up, so that neither its answer nor its speed tells whether anyone does.
func (s *Service) AskForLink(typed string, caller netip.Addr) error {
	if err := s.checkEnabled(); err != nil {
		return err
	}
	address, err := netmail.ParseAddress(typed[:min(len(typed), maxTyped)])
	if err != nil {
		return refusal.InvalidRequest.New("that is not an email address, such as ana@example.org")
	}
	if !s.linkRequests.allow(caller, s.read.Now()) {
		return refusal.Overloaded.New("too many links have been asked for from your network; try again in a minute")
	}
	select {
	case s.linkRequests.addresses <- address.Address:
		return nil
	default:
		return refusal.Overloaded.New("too many people are asking for links; try again in a minute")
	}
}

func (s *Service) serveLinkRequests(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case address := <-s.linkRequests.addresses:
			err := crash.Contain(func() error { return s.queueLink(ctx, address) })()
			if refused := refusal.As(err); refused != nil {
				s.logger.Debug("a sign-in link was asked for, and none is sent", "reason", refused.Reason.Word)
			} else if err != nil && ctx.Err() == nil {
				s.logger.Warn("could not queue a sign-in link", "cause", err)
			}
		}
	}
}

// queueLink queues a sign-in link for an address that has not had three unused ones within a link's life.
// So whoever is refused a fourth still has one that works, even if someone else asked for it.
func (s *Service) queueLink(ctx context.Context, address string) error {
	to, err := s.people.FindAddressee(ctx, address)
	if err != nil {
		return err
	}
	defer s.queues[signInMail].add(to.UserID)
	return s.people.ChangeMailbox(ctx, to.UserID, func(box *identity.Mailbox) error {
		now, asked := s.read.Now(), &box.LinksAskedAt
		if now.Sub(asked[0]) < signInLinkLife {
			return refusal.TooManyTokens.New("this address has had its links")
		}
		if !box.SignIn.Queued {
			*asked = [...]time.Time{asked[1], asked[2], now}
		}
		signInMail.ask(box, now)
		return nil
	})
}

func (s *Service) writeSignIn(context.Context, identity.Delivery) (*letter, error) {
	return &letter{
		Subject: "Your link to sign in to Assize", Paragraphs: []string{"Here is the link that you asked for. It signs one browser in, once, within 15 minutes."},
		Action: "Sign in", Footnote: "If you did not ask for it, you need do nothing. Do not forward it: whoever opens it is signed in as you.",
	}, nil
}
