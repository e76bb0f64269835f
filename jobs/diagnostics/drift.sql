-- How far the catalog has moved since a tokenizer first coded it: the share of the live items that would need
-- another first code for the first level to be used as it was then. It runs from 0 to 1.
WITH sids AS (
  SELECT codes[0] AS code, assigned_at, retired_at FROM item_sids
  -- A period of no length is what `undo` leaves of a SID.
  WHERE tokenizer_version = :tokenizer_version AND NOT retired_at <=> assigned_at
),
codewords AS (
  SELECT count_if(assigned_at = first_at) AS at_first, count_if(retired_at IS NULL) AS live
  FROM sids CROSS JOIN (SELECT min(assigned_at) AS first_at FROM sids)
  GROUP BY code
)
SELECT sum(abs(at_first * all_live - live * all_at_first)) / (2 * max(all_live * all_at_first)) AS drift
FROM codewords CROSS JOIN (SELECT sum(at_first) AS all_at_first, sum(live) AS all_live FROM codewords)
