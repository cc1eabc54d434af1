select seller, id, avg(price) over (partition by seller order by dateTime, id rows 9 preceding) as mean
from (select distinct on (id) id, seller, price, b.dateTime
  from auction a join bid b on b.auction = a.id and b.dateTime between a.dateTime and a.expires
  order by id, price desc, b.dateTime)
