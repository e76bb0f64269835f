-- How many items share their codes, and how many share them with another product.
-- Reads coded_items(item_id, codes, cluster_id). An item with no cluster is a product of its own.
WITH buckets AS (
  SELECT
    count(*) AS items,
    count(*) > 1 AND (count(cluster_id) < count(*) OR min(cluster_id) <> max(cluster_id)) AS mixes_products
  FROM coded_items
  GROUP BY codes
)
SELECT
  coalesce(sum(items), 0) AS items,
  count(*) AS distinct_ids,
  coalesce(max(items), 0) AS largest_bucket,
  1 - count(*) / sum(items) AS collision_rate,
  sum(CASE WHEN items > 1 THEN items ELSE 0 END) / sum(items) AS colliding_share,
  sum(CASE WHEN mixes_products THEN items ELSE 0 END) / sum(items) AS cross_product_share
FROM buckets
