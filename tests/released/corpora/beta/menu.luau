local drink = 'café'
return drink
