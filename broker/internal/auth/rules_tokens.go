package auth

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

// tokenRules holds what ACLs decide. The rules that hold without them too are in Admin.
func tokenRules() []rule {
	return []rule{
		on(3, func(c *call, req *kmsg.CreateDelegationTokenRequest) rillog.Reply {
			err := checkTokenCaller(c.from)
			if owner := ownerIn(req, c.from); err == nil && owner != c.from.Principal {
				err = c.need(createTokens, tokenOwner, owner)
			}
			return c.forwardUnless(err, func(code int16) kmsg.Response { return refuseToken(req, c.from, code) })
		}),
		open[*kmsg.RenewDelegationTokenRequest](2), open[*kmsg.ExpireDelegationTokenRequest](2),
		on(3, func(c *call, _ *kmsg.DescribeDelegationTokenRequest) rillog.Reply {
			return editResponse(c.forward(), func(resp *kmsg.DescribeDelegationTokenResponse) {
				resp.TokenDetails = slices.DeleteFunc(resp.TokenDetails, func(t tokenDetail) bool {
					return !slices.Contains(principalsOf(t), c.from.Principal) && !c.may(describe, token, t.TokenID) &&
						!c.may(describeTokens, tokenOwner, joinPrincipal(t.PrincipalType, t.PrincipalName))
				})
			})
		}),
	}
}
